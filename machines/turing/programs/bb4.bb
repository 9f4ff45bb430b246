# The busy beaver of 4 states: 107 steps, 13 ones
1RB1LB_1LA0LC_1RZ1LD_1RD0RA
