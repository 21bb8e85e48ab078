"""From the jobs that a notebook lists to their records, and from records to rows.

study.py         `Study`, which is all that a notebook calls
job.py           what is asked for: runs and their tests
keys.py          what determines a record, and so its name
folder.py        finds a job's records; it is one of these two:
  published.py     a published folder, which is only read
  output.py        an output folder, whose missing records worker.py makes
search.py        the lambda search
rows.py          from records to a frame

Only old_records.py and follow_up.py know the records of earlier releases.
"""
