import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.ObjectMapper;
import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.io.PrintStream;
import java.nio.charset.StandardCharsets;
import java.nio.file.Paths;
import java.util.Collections;
import java.util.HashMap;
import java.util.Map;
import java.util.Optional;
import java.util.TimeZone;
import org.apache.hadoop.hive.conf.HiveConf;
import org.apache.hadoop.hive.ql.session.SessionState;
import org.apache.hadoop.hive.ql.txn.compactor.Cleaner;
import org.apache.hadoop.hive.ql.txn.compactor.Worker;

/**
 * Hive in one JVM. Each line of standard input is a JSON object with a {@code command}, and is answered by a line with
 * a {@code result} or an {@code error}. Settings come from the hive-site.xml on the class path, and the one argument
 * is the metastore's schema.
 */
public final class Harness {
  private static final ObjectMapper JSON = new ObjectMapper();

  private final HiveConf conf = new HiveConf();
  private final Metastore metastore;
  private final Map<String, Connection> connections = new HashMap<>();

  private Harness(String schema) throws Exception {
    metastore = new Metastore(conf, Paths.get(schema));
    SessionState.start(new SessionState(conf));
  }

  public static void main(String[] arguments) {
    // Hive prints as it works, and would break into the answers.
    PrintStream answers = System.out;
    System.setOut(System.err);
    int status = 0;
    try {
      new Harness(arguments[0]).answer(answers);
    } catch (Throwable failure) {
      failure.printStackTrace();
      status = 1;
    }
    // Hive leaves threads running.
    Runtime.getRuntime().halt(status);
  }

  private void answer(PrintStream answers) throws Exception {
    BufferedReader requests = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
    for (String line = requests.readLine(); line != null; line = requests.readLine()) {
      Map<String, Object> answer;
      try {
        answer = Collections.singletonMap("result", run(JSON.readTree(line)));
      } catch (Exception | AssertionError failure) {
        failure.printStackTrace();
        answer = Collections.singletonMap("error", causes(failure));
      }
      answers.write(JSON.writeValueAsBytes(answer));
      answers.println();
      answers.flush();
    }
  }

  private Object run(JsonNode request) throws Exception {
    String command = request.path("command").asText();
    String table = request.path("table").asText();
    switch (command) {
      case "sql":
        return sql(request.path("connection").asText(), request.path("sql").asText(), settings(request));
      case "connect":
        connections.put(request.path("connection").asText(), new Connection(settings(request)));
        return null;
      case "disconnect":
        Optional.ofNullable(connections.remove(request.path("connection").asText())).ifPresent(Connection::close);
        return null;
      case "work":
        Release.runOnce(new Worker(), settings(request));
        return null;
      case "clean":
        Release.runOnce(new Cleaner(), settings(request));
        return null;
      case "location":
        return metastore.location(table);
      case "valid_write_ids":
        return metastore.validWriteIds(table);
      case "spend_write_id":
        return metastore.spendWriteId(table, request.path("commit").asBoolean());
      case "serve":
        return metastore.serve();
      case "zone":
        TimeZone.setDefault(TimeZone.getTimeZone(request.path("zone").asText()));
        return null;
      default:
        throw new IllegalArgumentException("there is no command " + command);
    }
  }

  private Object sql(String connection, String statement, HiveConf settings) throws Exception {
    if (!connection.isEmpty()) {
      return connections.get(connection).run(statement);
    }
    try (Connection once = new Connection(settings)) {
      return once.run(statement);
    }
  }

  private HiveConf settings(JsonNode request) {
    HiveConf changed = new HiveConf(conf);
    JsonNode settings = request.path("settings");
    settings.fieldNames().forEachRemaining(name -> changed.set(name, settings.get(name).asText()));
    return changed;
  }

  private static String causes(Throwable failure) {
    return failure.getCause() == null ? failure.toString() : failure + "\n" + causes(failure.getCause());
  }
}
