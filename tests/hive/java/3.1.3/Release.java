import java.util.concurrent.atomic.AtomicBoolean;
import org.apache.hadoop.hive.conf.HiveConf;
import org.apache.hadoop.hive.metastore.HiveMetaStore.HMSHandler;
import org.apache.hadoop.hive.metastore.IHMSHandler;
import org.apache.hadoop.hive.metastore.MetaStoreThread;
import org.apache.hadoop.hive.metastore.RetryingHMSHandler;
import org.apache.hadoop.hive.ql.Driver;
import org.apache.hadoop.hive.ql.QueryState;
import org.apache.hadoop.hive.ql.processors.CommandProcessorResponse;
import org.apache.hadoop.hive.ql.session.SessionState;

/** The calls that differ between releases, as Hive 3.1.3 has them. */
final class Release {
  private Release() {}

  static Driver driver(QueryState state) {
    return new Driver(state, null);
  }

  static void run(Driver driver, String statement) throws Exception {
    CommandProcessorResponse response = driver.run(statement);
    if (response.getResponseCode() != 0) {
      throw new Exception(response.getErrorMessage(), response.getException());
    }
  }

  /** Compacting an insert-only table runs queries, for which this release's Worker starts no session itself. */
  static <Role extends Runnable & MetaStoreThread> void runOnce(Role role, HiveConf conf) throws Exception {
    role.setConf(conf);
    role.init(new AtomicBoolean(true), new AtomicBoolean());
    Thread thread = new Thread(() -> {
      SessionState.start(conf);
      role.run();
    });
    thread.start();
    thread.join();
  }

  static IHMSHandler handler(HiveConf conf) throws Exception {
    return RetryingHMSHandler.getProxy(conf, new HMSHandler("harness", conf, false), false);
  }
}
