"""What concerns only Zhu and Rudzicz (2020): Table 1, its equations, rules and figures."""
