kind: fasttext
path: null # your own .bin or .vec file; null downloads the published vectors
code: ${lang.code}
url: https://dl.fbaipublicfiles.com/fasttext/vectors-crawl # the folder with cc.<code>.300.bin.gz
layer: -1
