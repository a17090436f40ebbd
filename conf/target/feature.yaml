kind: feature
feature: null # such as Case
partial: false # allow one split to be far less annotated than another
