import java.util.concurrent.atomic.AtomicBoolean;
import org.apache.hadoop.hive.conf.HiveConf;
import org.apache.hadoop.hive.metastore.HMSHandler;
import org.apache.hadoop.hive.metastore.HMSHandlerProxyFactory;
import org.apache.hadoop.hive.metastore.IHMSHandler;
import org.apache.hadoop.hive.ql.Driver;
import org.apache.hadoop.hive.ql.QueryState;
import org.apache.hadoop.hive.ql.txn.compactor.CompactorThread;

/** The calls that differ between releases, as Hive 4.1.0 has them. */
final class Release {
  private Release() {}

  static Driver driver(QueryState state) {
    return new Driver(state);
  }

  static void run(Driver driver, String statement) throws Exception {
    driver.run(statement);
  }

  static void runOnce(CompactorThread role, HiveConf conf) throws Exception {
    role.setConf(conf);
    role.init(new AtomicBoolean(true));
    role.start();
    role.join();
  }

  static IHMSHandler handler(HiveConf conf) throws Exception {
    return HMSHandlerProxyFactory.getProxy(conf, new HMSHandler("harness", conf), false);
  }
}
