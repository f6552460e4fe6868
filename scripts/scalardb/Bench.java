import com.datastax.driver.core.Cluster;
import com.datastax.driver.core.Session;
import com.scalar.db.api.DistributedTransactionManager;
import com.scalar.db.api.Insert;
import com.scalar.db.api.TableMetadata;
import com.scalar.db.api.TransactionState;
import com.scalar.db.io.DataType;
import com.scalar.db.io.Key;
import com.scalar.db.service.TransactionFactory;
import java.net.URI;
import java.nio.charset.StandardCharsets;
import java.util.ArrayList;
import java.util.Collections;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.Properties;
import java.util.concurrent.Callable;
import java.util.concurrent.Executors;
import java.util.concurrent.ThreadLocalRandom;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.AtomicLong;

/** Measures ScalarDB on transactions that insert one row into each of five tables. run.sh starts it. */
public final class Bench {
  private static final List<String> TABLES = List.of("t0", "t1", "t2", "t3", "t4");
  private static final int PAYLOAD_BYTES = 200;
  private static final int SETTLE_SECONDS = 60;

  /** Options of Consensus Commit. One-phase commit is on, but applies only within one partition. */
  private static final List<String> SETTINGS = List.of(
      "parallel_preparation.enabled=true",
      "parallel_validation.enabled=true",
      "parallel_commit.enabled=true",
      "parallel_rollback.enabled=true",
      "async_commit.enabled=true",
      "async_rollback.enabled=true",
      "one_phase_commit.enabled=true",
      // A group waits until it is full or times out, so small groups suit clients that wait for each
      // commit. With only a few clients, turn it off.
      "coordinator.group_commit.enabled=true",
      "coordinator.group_commit.slot_capacity=8",
      "coordinator.group_commit.group_size_fix_timeout_millis=10",
      "coordinator.group_commit.timeout_check_interval_millis=5");

  private final DistributedTransactionManager manager;
  private final Session session;
  private final String keyspace;
  private final int clients;
  private final AtomicLong lastId = new AtomicLong();
  private long acknowledged;

  private record Round(double tps, double p50, double p99) {}

  private Bench(DistributedTransactionManager manager, Session session, String keyspace, int clients) {
    this.manager = manager;
    this.session = session;
    this.keyspace = keyspace;
    this.clients = clients;
  }

  /** The arguments are URL CLIENTS SECONDS ROUNDS WARMUP [OPTION=VALUE]... */
  public static void main(String[] args) {
    try {
      System.out.println(run(args));
    } catch (Exception e) {
      for (Throwable cause = e; cause != null; cause = cause.getCause()) {
        System.err.println(cause);
      }
      System.exit(1);
    }
    System.exit(0);
  }

  private static String run(String[] args) throws Exception {
    var url = URI.create(args[0]);
    if (!"cassandra".equals(url.getScheme()) || url.getPort() < 0) {
      throw new IllegalArgumentException("give the server as cassandra://HOST:PORT");
    }
    int clients = positive("CLIENTS", args[1]);
    int seconds = positive("SECONDS", args[2]);
    int rounds = positive("ROUNDS", args[3]);
    int warmup = positive("WARMUP", args[4]);
    var keyspace = "scalardb_" + Long.toHexString(ThreadLocalRandom.current().nextLong());
    var factory = TransactionFactory.create(properties(url, keyspace, List.of(args).subList(5, args.length)));

    try (var cluster = Cluster.builder().addContactPoint(url.getHost()).withPort(url.getPort()).withoutMetrics().build()) {
      var session = cluster.connect();
      try {
        createTables(factory, keyspace);
        try (var manager = factory.getTransactionManager()) {
          var bench = new Bench(manager, session, keyspace, clients);
          bench.round("warm-up", warmup);
          var results = new ArrayList<Round>();
          for (int i = 1; i <= rounds; i++) {
            results.add(bench.round("round " + i, seconds));
          }
          return json(results);
        }
      } finally {
        for (var suffix : List.of("", "_coordinator", "_system")) {
          session.execute("DROP KEYSPACE IF EXISTS " + keyspace + suffix);
        }
      }
    }
  }

  private static int positive(String name, String text) {
    if (!text.matches("[1-9][0-9]{0,5}")) {
      throw new IllegalArgumentException(name + " must be a whole number from 1 to 999999, not " + text);
    }
    return Integer.parseInt(text);
  }

  private static Properties properties(URI url, String keyspace, List<String> overrides) {
    var properties = new Properties();
    properties.putAll(Map.of(
        "scalar.db.storage", "cassandra",
        "scalar.db.contact_points", url.getHost(),
        "scalar.db.contact_port", String.valueOf(url.getPort()),
        "scalar.db.system_namespace_name", keyspace + "_system",
        "scalar.db.consensus_commit.coordinator.namespace", keyspace + "_coordinator",
        // This bookkeeping serves only those who resume a transaction by its id.
        "scalar.db.active_transaction_management.enabled", "false"));
    var settings = new ArrayList<>(SETTINGS);
    settings.addAll(overrides);
    for (var setting : settings) {
      var pair = setting.split("=", 2);
      if (pair.length != 2) {
        throw new IllegalArgumentException("give a setting as OPTION=VALUE, not " + setting);
      }
      properties.put("scalar.db.consensus_commit." + pair[0], pair[1]);
    }
    return properties;
  }

  private static void createTables(TransactionFactory factory, String keyspace) throws Exception {
    var options = Map.of("replication-factor", "1");
    var columns = TableMetadata.newBuilder()
        .addColumn("id", DataType.BIGINT).addColumn("payload", DataType.TEXT).addPartitionKey("id").build();
    try (var admin = factory.getTransactionAdmin()) {
      admin.createCoordinatorTables(options);
      admin.createNamespace(keyspace, options);
      for (var table : TABLES) {
        admin.createTable(keyspace, table, columns, options);
      }
    }
  }

  /** The clock stops at the last acknowledgement: the asynchronous commits still under way are free. */
  private Round round(String name, int seconds) throws Exception {
    long start = System.nanoTime();
    Callable<List<Double>> client = () -> insertUntil(start + TimeUnit.SECONDS.toNanos(seconds));
    var pool = Executors.newFixedThreadPool(clients);
    var finished = pool.invokeAll(Collections.nCopies(clients, client));
    double elapsed = (System.nanoTime() - start) / 1e9;
    pool.shutdown();

    var latencies = new ArrayList<Double>();
    for (var result : finished) {
      latencies.addAll(result.get());
    }
    acknowledged += latencies.size();
    settle();

    var round = new Round(latencies.size() / elapsed, quantile(latencies, 0.5), quantile(latencies, 0.99));
    System.err.printf(Locale.ROOT, "%s: %.1f tx/s, p50 %.1f ms, p99 %.1f ms; %d rows in each table%n",
        name, round.tps, round.p50, round.p99, acknowledged);
    return round;
  }

  /** Returns the latencies in milliseconds. No two transactions conflict, so any failure ends the run. */
  private List<Double> insertUntil(long deadline) throws Exception {
    var latencies = new ArrayList<Double>();
    for (long start = System.nanoTime(); start - deadline < 0; start = System.nanoTime()) {
      var key = Key.ofBigInt("id", lastId.incrementAndGet());
      var tx = manager.begin();
      for (var table : TABLES) {
        // Unlike an upsert or an update, an insert does not read the row first.
        tx.insert(Insert.newBuilder().namespace(keyspace).table(table).partitionKey(key).textValue("payload", payload()).build());
      }
      tx.commit();
      latencies.add((System.nanoTime() - start) / 1e6);
    }
    return latencies;
  }

  private static String payload() {
    var bytes = new byte[PAYLOAD_BYTES];
    for (int i = 0; i < bytes.length; i++) {
      bytes[i] = (byte) ThreadLocalRandom.current().nextInt('!', '~' + 1);
    }
    return new String(bytes, StandardCharsets.US_ASCII);
  }

  /**
   * Waits for the asynchronous commits, and checks that each table holds the acknowledged rows and no
   * others. It reads with plain CQL, because a read through ScalarDB would repair what it met.
   */
  private void settle() throws InterruptedException {
    long deadline = System.nanoTime() + TimeUnit.SECONDS.toNanos(SETTLE_SECONDS);
    for (var table : TABLES) {
      while (true) {
        long rows = 0;
        long committed = 0;
        for (var row : session.execute("SELECT tx_state FROM " + keyspace + "." + table)) {
          rows++;
          if (row.getInt(0) == TransactionState.COMMITTED.get()) {
            committed++;
          }
        }
        if (rows == acknowledged && committed == rows) {
          break;
        }
        if (rows != acknowledged || System.nanoTime() - deadline > 0) {
          throw new IllegalStateException("%s holds %d rows, %d of them committed, after %d acknowledged transactions"
              .formatted(table, rows, committed, acknowledged));
        }
        Thread.sleep(200);
      }
    }
  }

  private static String json(List<Round> rounds) {
    var tps = rounds.stream().map(Round::tps).toList();
    return String.format(Locale.ROOT,
        "{\"results\":[{\"name\":\"scalardb\",\"tps\":%.1f,\"tps_min\":%.1f,\"tps_max\":%.1f,\"p50_ms\":%.2f,\"p99_ms\":%.2f}]}",
        quantile(tps, 0.5), Collections.min(tps), Collections.max(tps),
        quantile(rounds.stream().map(Round::p50).toList(), 0.5),
        quantile(rounds.stream().map(Round::p99).toList(), 0.5));
  }

  private static double quantile(List<Double> values, double q) {
    return values.stream().sorted().toList().get((int) (q * values.size()));
  }
}
