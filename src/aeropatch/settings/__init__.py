"""Each job's typed settings, where every default is stated. Importing them never loads torch."""
