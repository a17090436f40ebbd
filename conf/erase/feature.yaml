defaults: [/target/feature@_here_]
