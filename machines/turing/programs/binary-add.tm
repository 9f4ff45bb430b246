; Adds two binary numbers, by counting the second down and the first up.
; $INITIAL_TAPE: 1011+110

0     * * r 0
0     _ _ l down
down  0 1 l down
down  1 0 l cross
down  + _ r erase    ; the second number was 0
cross * * l cross
cross + + l up
up    1 0 l up
up    * 1 r 0
erase 1 _ r erase
erase _ _ * halt
