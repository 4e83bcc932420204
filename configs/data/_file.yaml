_target_: hpfilter_train.data.load_file
path: ???  # or a list of sites, such as [a.nc,b.nc]
validation_path: null  # other sites to validate on; null holds out part of those in path
test_path: null  # likewise
max_series: 5000  # a fixed sample of larger data, shared equally among the sites of a list
# The options of `hpfilter fill`; null means guessed or unused.
time: null
id: null
pivot: null
channels: null
covariates: null
categories: null
missing: null
valid: null
quality: null
clear: null
bad_bits: null
where: null
dates: null
date_format: null
merge_within: null
decimal: null
sheet: null
header: null
timezone: null
harmonised: null
