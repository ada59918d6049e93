import java.util.ArrayList;
import java.util.List;
import org.apache.hadoop.hive.conf.HiveConf;
import org.apache.hadoop.hive.ql.Driver;
import org.apache.hadoop.hive.ql.QueryState;
import org.apache.hadoop.hive.ql.lockmgr.HiveTxnManager;
import org.apache.hadoop.hive.ql.lockmgr.LockException;
import org.apache.hadoop.hive.ql.lockmgr.TxnManagerFactory;
import org.apache.hadoop.hive.ql.session.SessionState;
import org.apache.hadoop.hive.serde2.SerDeUtils;

/** Runs HiveQL with a transaction manager of its own, so that several transactions can be open in one session. */
final class Connection implements AutoCloseable {
  private final HiveTxnManager transactions;
  private final Driver driver;

  Connection(HiveConf conf) throws LockException {
    conf.set(SerDeUtils.LIST_SINK_OUTPUT_FORMATTER, Rows.class.getName());
    transactions = TxnManagerFactory.getTxnManagerFactory().getTxnManager(conf);
    driver = Release.driver(new QueryState.Builder().withHiveConf(conf).nonIsolated().build());
  }

  List<Object> run(String statement) throws Exception {
    becomeCurrent();
    Release.run(driver, statement);
    List<Object> rows = new ArrayList<>();
    for (List<Object> some = new ArrayList<>(); driver.getResults(some); some = new ArrayList<>()) {
      rows.addAll(some);
    }
    return rows;
  }

  @Override
  public void close() {
    becomeCurrent();
    driver.close();
    driver.destroy();
    transactions.closeTxnManager();
  }

  /** Hive allows this only in its test mode, which must not last as it changes much else. */
  private void becomeCurrent() {
    SessionState session = SessionState.get();
    session.getConf().setBoolVar(HiveConf.ConfVars.HIVE_IN_TEST, true);
    session.setTxnMgr(transactions);
    session.getConf().setBoolVar(HiveConf.ConfVars.HIVE_IN_TEST, false);
  }
}
