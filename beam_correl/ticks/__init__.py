"""From raw values to numbered segments: order, resampling, transforms and cutting. numpy alone."""
