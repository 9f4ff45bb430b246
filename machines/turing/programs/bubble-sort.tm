; Sorts the letters a, b and c. Each trip to the right swaps neighbours that are out of order.
; $INITIAL_TAPE: cabcabba

; Nothing was swapped on this trip. The state names the last letter; 0 stands for a.
0  a a r 0
0  b b r b
0  c c r c
b  a b l put-a
b  b b r b
b  c c r c
c  a c l put-a
c  b c l put-b
c  c c r c
*  _ _ * halt

put-a * a r a+
put-b * b r a+

; Something was, so another trip follows.
a+ a a r a+
a+ b b r b+
a+ c c r c+
b+ a b l put-a
b+ b b r b+
b+ c c r c+
c+ a c l put-a
c+ b c l put-b
c+ c c r c+
a+ _ _ l back
b+ _ _ l back
c+ _ _ l back

back * * l back
back _ _ r 0
