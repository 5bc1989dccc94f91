"""From a recording to graded labels: frames worth labelling, proposed masks, and the grading page."""
