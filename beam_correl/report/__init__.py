"""The report: one HTML file that works offline.

files      the page and the run's record in a folder of results
record     what a run knows and its tables do not
source     what a page is made from: a folder, or tables in memory
history    one group's tables, thinned to a budget, as arrays
labels     the user's own labels, and how well the clusters agree with them
document   packs all that into the page, whose HTML, CSS and JavaScript are in page/
"""
