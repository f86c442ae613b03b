"""CORREL-cluster's mathematics: CCRs, the search, lasting ids and events. numpy alone."""
