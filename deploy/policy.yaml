# The first matching rule wins, and no match denies. Questions and notices need no rule.
[]
