# The MLP on a learned mean of the tokens of each text, span or word.
_solver_: attention
layers: 1
width: 40
