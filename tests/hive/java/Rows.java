import java.math.BigDecimal;
import java.util.ArrayList;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Properties;
import org.apache.commons.codec.binary.Hex;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.hive.common.type.HiveChar;
import org.apache.hadoop.hive.common.type.HiveDecimal;
import org.apache.hadoop.hive.common.type.Timestamp;
import org.apache.hadoop.hive.common.type.TimestampTZ;
import org.apache.hadoop.hive.serde2.FetchFormatter;
import org.apache.hadoop.hive.serde2.objectinspector.ListObjectInspector;
import org.apache.hadoop.hive.serde2.objectinspector.MapObjectInspector;
import org.apache.hadoop.hive.serde2.objectinspector.ObjectInspector;
import org.apache.hadoop.hive.serde2.objectinspector.PrimitiveObjectInspector;
import org.apache.hadoop.hive.serde2.objectinspector.StructField;
import org.apache.hadoop.hive.serde2.objectinspector.StructObjectInspector;

/** Gives each row of a result the shape that {@code skep cat --format json} prints. */
public final class Rows implements FetchFormatter<Object> {
  @Override
  public void initialize(Configuration conf, Properties properties) {}

  @Override
  public void close() {}

  @Override
  public Object convert(Object row, ObjectInspector type) {
    StructObjectInspector columns = (StructObjectInspector) type;
    List<Object> values = new ArrayList<>();
    for (StructField column : columns.getAllStructFieldRefs()) {
      values.add(value(columns.getStructFieldData(row, column), column.getFieldObjectInspector()));
    }
    return values;
  }

  private static Object value(Object data, ObjectInspector type) {
    if (data == null) {
      return null;
    }
    if (type instanceof ListObjectInspector) {
      ListObjectInspector list = (ListObjectInspector) type;
      List<Object> items = new ArrayList<>();
      list.getList(data).forEach(item -> items.add(value(item, list.getListElementObjectInspector())));
      return items;
    }
    Map<String, Object> members = new LinkedHashMap<>();
    if (type instanceof MapObjectInspector) {
      MapObjectInspector map = (MapObjectInspector) type;
      map.getMap(data).forEach((key, item) -> members.put(
          String.valueOf(value(key, map.getMapKeyObjectInspector())), value(item, map.getMapValueObjectInspector())));
      return members;
    }
    if (type instanceof StructObjectInspector) {
      StructObjectInspector struct = (StructObjectInspector) type;
      for (StructField field : struct.getAllStructFieldRefs()) {
        Object member = struct.getStructFieldData(data, field);
        members.put(field.getFieldName(), value(member, field.getFieldObjectInspector()));
      }
      return members;
    }
    PrimitiveObjectInspector primitive = (PrimitiveObjectInspector) type;
    return scalar(primitive.getPrimitiveJavaObject(data), primitive);
  }

  private static Object scalar(Object value, PrimitiveObjectInspector type) {
    if (value == null || value instanceof Number || value instanceof Boolean) {
      return value;
    }
    if (value instanceof byte[]) {
      return Hex.encodeHexString((byte[]) value);
    }
    if (value instanceof HiveDecimal) {
      BigDecimal number = ((HiveDecimal) value).bigDecimalValue();
      return number.setScale(type.scale()).toPlainString();
    }
    if (value instanceof HiveChar) {
      return ((HiveChar) value).getStrippedValue();
    }
    if (value instanceof TimestampTZ) {
      TimestampTZ instant = (TimestampTZ) value;
      return Timestamp.ofEpochSecond(instant.getEpochSecond(), instant.getNanos()) + " UTC";
    }
    return value.toString();
  }
}
