_target_: hpfilter_train.data.load_file
path: ???
max_series: 5000  # a fixed sample of a larger file
# The options of `hpfilter fill`; null means guessed or unused.
time: null
id: null
channels: null
covariates: null
missing: null
quality: null
clear: null
bad_bits: null
where: null
dates: null
date_format: null
merge_within: null
decimal: null
sheet: null
