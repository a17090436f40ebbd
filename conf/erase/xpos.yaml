defaults: [/target/xpos@_here_]
