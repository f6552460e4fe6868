# One small node for tests. node.sh fills in the ports.
cluster_name: lockstep-test
partitioner: org.apache.cassandra.dht.Murmur3Partitioner
endpoint_snitch: SimpleSnitch
seed_provider:
  - class_name: org.apache.cassandra.locator.SimpleSeedProvider
    parameters:
      - seeds: "127.0.0.1:STORAGE_PORT"
listen_address: 127.0.0.1
rpc_address: 127.0.0.1
storage_port: STORAGE_PORT
native_transport_port: CQL_PORT
num_tokens: 1
auto_bootstrap: false

# With one replica, a write is durable only if it is synced before it is acknowledged.
commitlog_sync: batch

auto_snapshot: false
concurrent_reads: 8
concurrent_writes: 32
concurrent_counter_writes: 8
concurrent_compactors: 1
memtable_flush_writers: 1
key_cache_size: 0MiB
counter_cache_size: 0MiB
write_request_timeout: 10000ms

# Published schemas use these.
materialized_views_enabled: true
dynamic_data_masking_enabled: true
user_defined_functions_enabled: true
