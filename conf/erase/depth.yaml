defaults: [/target/depth@_here_]
