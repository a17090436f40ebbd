defaults: [/target/column@_here_]
