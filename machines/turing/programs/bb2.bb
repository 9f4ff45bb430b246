# The busy beaver of 2 states: 6 steps, 4 ones
1RB1LB_1LA1RZ
