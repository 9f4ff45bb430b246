# The 3-state machine that runs longest: 21 steps, 5 ones
1RB1RZ_1LB0RC_1LC1LA
