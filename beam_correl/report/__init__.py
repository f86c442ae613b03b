"""The report: one HTML file that works offline.

sketch     some windows' curves and correlations, which the job keeps as it goes
strips     the newest values in a small form, for windows with too many streams to sketch
outcome    a run's notes
contents   what a page is made from: a folder, or tables in memory
timeline   one group's tables, thinned to a budget, as arrays
events     its events and changes, likewise
values     its strips, likewise
labels     the user's own labels, and how well the clusters agree with them
document   packs all that into the page, whose HTML, CSS and JavaScript are in page/
files      the page, the run's record and the labels in a folder of results
plots      the figures of `result.plot`
"""
