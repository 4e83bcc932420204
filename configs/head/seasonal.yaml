# Alpha and weights, and a penalty that ties each date to the same season of the neighbouring years.
_target_: hpfilter_train.models.SeasonalHead
prior: false
