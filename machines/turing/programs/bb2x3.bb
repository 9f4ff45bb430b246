# The busy beaver of 2 states and 3 symbols: 38 steps, 9 cells that are not blank
1RB2LB1RZ_2LA2RB1LB
