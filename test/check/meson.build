executable('races', 'races.c', 'verdict.c', 'waits.c', 'works.c',
  link_with: scenario_main, dependencies: test_support)
executable('mistakes', 'mistakes.c', 'verdict.c',
  link_with: scenario_main, dependencies: test_support)
