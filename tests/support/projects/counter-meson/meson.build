project('counter', 'c')
steps = library('steps', 'steps.c', install: true)
executable('counter', 'main.c', link_with: steps, install: true)
executable('selftest', 'selftest.c', link_with: steps)
