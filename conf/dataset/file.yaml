# Bags from your own files. Options left at null are inferred; docs/files.md describes them.
name: file
path: null # a file, or a directory or glob with one file per bag
labels: null # a table of bag ids and labels, optionally with groups and a split; or a list of tables
scaling: standard # or minmax, maxabs, none

bag_column: null # in a directory, files with the same value, such as the patient, are merged into one bag
label_column: null # a list gives a multilabel target
outcome: null # continuous for regression
time_column: null # survival time; needs event_column or censored_column
event_column: null # 1 is an event, such as a death
censored_column: null # 1 means that no event was observed
instance_label_column: null
instance_id_column: null
group_column: null # false disables groups and their detection
group_pattern: null # a regular expression that extracts the group from a bag id
group_duplicates: null # false lets identical bags fall into different folds
split_column: null # train, validation and test, or fold numbers; a list gives several splits or one-hot folds
split_file: null # a file that lists the bags of each part; a glob gives several splits
coordinate_columns: null # such as [x,y]
ignore_columns: null # columns to exclude from the features
keep_columns: null # columns to use as features regardless of name and contents

positive_label: null # one label, or a list
keep_labels: null # only bags with these labels are read
label_threshold: null # binarizes a numeric label
impute: null # mean or median; otherwise a missing feature is an error

labels_bag_column: null # the label table's column of bag ids
labels_sheet: null
skip_unlabelled: null # whether bags without a label are excluded
skip_unreadable: null # true excludes and lists the files of a directory that cannot be read

format: null
sheet: null
separator: null
decimal: null
encoding: null
header: null
variable: null # the array, MATLAB variable or AnnData entry that holds the features
label_variable: null
transpose: null # true if the instances are the arrays' columns
one_bag: null # true if a table without a bag column is one bag
keep_padding: null # true keeps trailing rows of zeros in bags that all have the same size
