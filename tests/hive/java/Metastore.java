import java.net.InetSocketAddress;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import java.sql.DriverManager;
import java.sql.Statement;
import org.apache.hadoop.hive.conf.HiveConf;
import org.apache.hadoop.hive.metastore.IMetaStoreClient;
import org.apache.hadoop.hive.metastore.TUGIBasedProcessor;
import org.apache.hadoop.hive.metastore.security.TUGIContainingTransport;
import org.apache.hadoop.hive.ql.metadata.Hive;
import org.apache.thrift.server.TThreadPoolServer;
import org.apache.thrift.transport.TServerSocket;

/** The embedded metastore. Tables are named as {@code database.table}. */
final class Metastore {
  private final HiveConf conf;

  Metastore(HiveConf conf, Path schema) throws Exception {
    this.conf = conf;
    String script = new String(Files.readAllBytes(schema), StandardCharsets.UTF_8).replaceAll("--.*", "");
    try (java.sql.Connection derby = DriverManager.getConnection(conf.get("javax.jdo.option.ConnectionURL"));
        Statement statement = derby.createStatement()) {
      for (String sql : script.trim().split(";")) {
        statement.execute(sql);
      }
    }
  }

  String location(String table) throws Exception {
    String[] name = table.split("\\.");
    return Hive.get(conf).getTable(name[0], name[1]).getPath().toUri().getPath();
  }

  String validWriteIds(String table) throws Exception {
    return client().getValidWriteIds(table).writeToString();
  }

  /** Takes the table's next write id in a transaction that writes nothing, and commits or aborts it. */
  long spendWriteId(String table, boolean commit) throws Exception {
    String[] name = table.split("\\.");
    long transaction = client().openTxn("harness");
    long writeId = client().allocateTableWriteId(transaction, name[0], name[1]);
    if (commit) {
      client().commitTxn(transaction);
    } else {
      client().rollbackTxn(transaction);
    }
    return writeId;
  }

  /** Returns the port. Hive's own server has the same handler and protocol, but in 3.1 listens on every address. */
  int serve() throws Exception {
    TServerSocket socket = new TServerSocket(new InetSocketAddress("127.0.0.1", 0));
    TThreadPoolServer server = new TThreadPoolServer(new TThreadPoolServer.Args(socket)
        .transportFactory(new TUGIContainingTransport.Factory())
        .processor(new TUGIBasedProcessor<>(Release.handler(conf))));
    new Thread(server::serve, "metastore").start();
    return socket.getServerSocket().getLocalPort();
  }

  private IMetaStoreClient client() throws Exception {
    return Hive.get(conf).getMSC();
  }
}
