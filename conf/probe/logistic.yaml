# Logistic regression, solved to convergence.
_solver_: logistic
C: null # as in scikit-learn: one value or a list. null is a path from 1e-5 to 100
