"""The sections that apply to the results of any experiment."""
