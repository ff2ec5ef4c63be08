"""Where on a tree the rates of speciation and extinction changed."""
