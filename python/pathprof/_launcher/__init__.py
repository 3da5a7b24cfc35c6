"""The launcher: runs a program as Python would, with the agent attached.

Only Python itself does that exactly, so `restart` hands the process over to it. Where that can't be
done, `in_place` imitates it. The working folder is on the path, so neither imports anything new.
"""
