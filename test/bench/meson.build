
foreach name : ['overhead_calls', 'overhead_registry']
  executable(name, name + '.c', objects: shim.extract_objects(registry_sources),
    dependencies: test_support)
endforeach
