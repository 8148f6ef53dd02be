"""Reading a dialogue as facts that keep the witness's words.

`ravel.tagging` finds what each part of a reply does, and a question bank says what it is about.
"""
