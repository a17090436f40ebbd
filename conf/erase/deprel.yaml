defaults: [/target/deprel@_here_]
