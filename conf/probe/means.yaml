# The difference of class means, scaled to give probabilities.
_solver_: means
