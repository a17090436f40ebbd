# Ridge regression, for numeric targets.
_solver_: ridge
alpha: null # as in scikit-learn: one value or a list. null is a path from 0.01 to 1e7
