# Vectors and tags with a known p(T|R). The lang, encoder and target groups play no part.
kind: synthetic
signal: 2.0 # how far a tag moves its word's vector, in standard deviations of the noise
identity: 3.0 # how far the word's form moves it
width: 32
classes: 6
forms: 200
train_words: 4000
test_words: 10000 # and as many in dev
seed: 0
