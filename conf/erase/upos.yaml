defaults: [/target/upos@_here_]
