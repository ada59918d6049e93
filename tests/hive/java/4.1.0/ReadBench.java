import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.io.PrintStream;
import java.nio.charset.StandardCharsets;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.concurrent.Callable;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.Future;
import java.util.concurrent.atomic.LongAdder;
import java.util.stream.Collectors;
import org.apache.hadoop.fs.Path;
import org.apache.hadoop.hive.common.ValidReadTxnList;
import org.apache.hadoop.hive.common.ValidTxnList;
import org.apache.hadoop.hive.common.ValidWriteIdList;
import org.apache.hadoop.hive.common.type.DataTypePhysicalVariation;
import org.apache.hadoop.hive.conf.HiveConf;
import org.apache.hadoop.hive.ql.exec.Utilities;
import org.apache.hadoop.hive.ql.exec.vector.Decimal64ColumnVector;
import org.apache.hadoop.hive.ql.exec.vector.VectorizedRowBatch;
import org.apache.hadoop.hive.ql.exec.vector.VectorizedRowBatchCtx;
import org.apache.hadoop.hive.ql.io.AcidUtils;
import org.apache.hadoop.hive.ql.io.IOConstants;
import org.apache.hadoop.hive.ql.io.orc.OrcFile;
import org.apache.hadoop.hive.ql.io.orc.OrcInputFormat;
import org.apache.hadoop.hive.ql.io.orc.Reader;
import org.apache.hadoop.hive.ql.io.orc.VectorizedOrcAcidRowBatchReader;
import org.apache.hadoop.hive.ql.metadata.VirtualColumn;
import org.apache.hadoop.hive.ql.plan.MapWork;
import org.apache.hadoop.hive.serde2.typeinfo.DecimalTypeInfo;
import org.apache.hadoop.hive.serde2.typeinfo.TypeInfo;
import org.apache.hadoop.hive.serde2.typeinfo.TypeInfoUtils;
import org.apache.hadoop.io.NullWritable;
import org.apache.hadoop.mapred.FileInputFormat;
import org.apache.hadoop.mapred.InputSplit;
import org.apache.hadoop.mapred.JobConf;
import org.apache.hadoop.mapred.Reporter;
import org.apache.orc.TypeDescription;

/**
 * Hive's half of benches/benches/hive.rs: its vectorized ACID reader alone, with no driver, metastore or operators.
 *
 * <p>The arguments are a table's directory, its write id list, a decimal column and a scratch directory. Each line of
 * input is a number of threads. All columns are then read, and the answer is the rows and that column's unscaled sum.
 */
public final class ReadBench {
  private static final int ROW_FIELD = 5;

  private final JobConf conf = new JobConf(new HiveConf());
  private final int summed;
  private final long firstFileBytes;

  private ReadBench(Path table, String writeIds, String column, Path scratch) throws Exception {
    TypeDescription row;
    Path firstFile = new Path(table, "delta_0000001_0000001_0000/bucket_00000");
    try (Reader file = OrcFile.createReader(firstFile, OrcFile.readerOptions(conf))) {
      row = file.getSchema().getChildren().get(ROW_FIELD);
      firstFileBytes = file.getContentLength();
    }
    summed = row.getFieldNames().indexOf(column);
    String types = row.getChildren().stream().map(TypeDescription::toString).collect(Collectors.joining(":"));
    conf.set(IOConstants.SCHEMA_EVOLUTION_COLUMNS, String.join(",", row.getFieldNames()));
    conf.set(IOConstants.SCHEMA_EVOLUTION_COLUMNS_TYPES, types);
    conf.setBoolean("transactional", true);
    AcidUtils.setAcidOperationalProperties(conf, true, AcidUtils.AcidOperationalProperties.getDefault());
    conf.set(ValidWriteIdList.VALID_WRITEIDS_KEY, writeIds);
    conf.set(ValidTxnList.VALID_TXNS_KEY, new ValidReadTxnList().writeToString());
    FileInputFormat.setInputPaths(conf, table);

    MapWork plan = new MapWork();
    plan.setVectorMode(true);
    plan.setVectorizedRowBatchCtx(batches(row.getFieldNames(), types));
    Utilities.setMapWork(conf, plan, scratch, true);
  }

  /** Decimals are held in longs, which is Hive's fastest way. */
  private static VectorizedRowBatchCtx batches(List<String> names, String typeNames) {
    TypeInfo[] types = TypeInfoUtils.getTypeInfosFromTypeString(typeNames).toArray(new TypeInfo[0]);
    DataTypePhysicalVariation[] forms = Arrays.stream(types)
        .map(type -> type instanceof DecimalTypeInfo
            ? DataTypePhysicalVariation.DECIMAL_64 : DataTypePhysicalVariation.NONE)
        .toArray(DataTypePhysicalVariation[]::new);
    return new VectorizedRowBatchCtx(
        names.toArray(new String[0]), types, forms, null, 0, 0, new VirtualColumn[0], new String[0], null);
  }

  public static void main(String[] arguments) throws Exception {
    PrintStream answers = System.out;
    System.setOut(System.err);
    ReadBench bench = new ReadBench(new Path(arguments[0]), arguments[1], arguments[2], new Path(arguments[3]));
    BufferedReader requests = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
    for (String line = requests.readLine(); line != null; line = requests.readLine()) {
      answers.println(bench.read(Integer.parseInt(line)));
    }
  }

  private String read(int threads) throws Exception {
    // Each split loads deletes anew, so the large file is cut no further than the threads need.
    conf.set("hive.exec.orc.split.strategy", threads == 1 ? "BI" : "ETL");
    conf.setLong("mapreduce.input.fileinputformat.split.minsize", firstFileBytes / threads);
    conf.setLong("mapreduce.input.fileinputformat.split.maxsize", firstFileBytes / threads);
    LongAdder rows = new LongAdder();
    LongAdder sum = new LongAdder();
    List<Callable<Void>> tasks = new ArrayList<>();
    for (InputSplit split : new OrcInputFormat().getSplits(conf, threads)) {
      tasks.add(() -> read(split, rows, sum));
    }
    ExecutorService pool = Executors.newFixedThreadPool(threads);
    try {
      for (Future<Void> task : pool.invokeAll(tasks)) {
        task.get();
      }
    } finally {
      pool.shutdown();
    }
    return rows + " " + sum;
  }

  private Void read(InputSplit split, LongAdder rows, LongAdder sum) throws Exception {
    Object opened = new OrcInputFormat().getRecordReader(split, new JobConf(conf), Reporter.NULL);
    try (VectorizedOrcAcidRowBatchReader reader = (VectorizedOrcAcidRowBatchReader) opened) {
      VectorizedRowBatch batch = reader.createValue();
      while (reader.next(NullWritable.get(), batch)) {
        Decimal64ColumnVector values = (Decimal64ColumnVector) batch.cols[summed];
        long total = 0;
        for (int index = 0; index < batch.size; index++) {
          total += values.vector[values.isRepeating ? 0 : batch.selectedInUse ? batch.selected[index] : index];
        }
        rows.add(batch.size);
        sum.add(total);
      }
    }
    return null;
  }
}
