# scikit-learn's handwritten digits, with a model that is weak enough to need abstention.
# It learns from the raw pixels of 100 digits. The other labels certify it, or test it.
data: {source: digits, validation_share: 0.93}
body: identity
