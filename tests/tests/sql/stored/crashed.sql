-- $WAREHOUSE is the warehouse's path. History is kept for a century, so that it is there when a test looks.

-- Enough rows for every encoding, and for several pages and blocks of checksums.
CREATE TABLE many AS SELECT value AS id, value * value * 2654435761 % 4294967291 AS noise,
  concat('k', value % 7) AS tag, CAST(value / 4 AS DECIMAL(12,2)) AS price, nullif(value % 5, 0) AS sparse
  FROM generate_series(1, 25000);
DELETE FROM many WHERE id % 100 = 0;
CREATE TABLE in_gzip TBLPROPERTIES ('parquet.compression' = 'gzip') AS SELECT * FROM many WHERE id < 100;
CREATE TABLE in_zstd TBLPROPERTIES ('parquet.compression' = 'zstd') AS SELECT * FROM many WHERE id < 100;
CREATE TABLE in_none TBLPROPERTIES ('parquet.compression' = 'none') AS SELECT * FROM many WHERE id < 100;
CREATE TABLE in_orc_zlib STORED AS ORC TBLPROPERTIES ('orc.compress' = 'zlib') AS SELECT * FROM in_none;
CREATE TABLE in_orc_zstd STORED AS ORC TBLPROPERTIES ('orc.compress' = 'zstd') AS SELECT * FROM in_none;

CREATE TABLE replaced (id INT) TBLPROPERTIES ('skep.history.retention' = '36500d');
INSERT INTO replaced VALUES (1), (2);
DELETE FROM replaced WHERE id = 1;
RESTORE TABLE replaced TO VERSION AS OF 1;
CREATE OR REPLACE TABLE replaced STORED AS ORC TBLPROPERTIES ('skep.history.retention' = '36500d')
  AS SELECT 'new' AS word;
DROP TABLE replaced;
UNDROP TABLE replaced;

CREATE TABLE expired AS SELECT 1 AS id;
UPDATE expired SET id = 2;
OPTIMIZE expired;
VACUUM expired RETAIN 0 HOURS;

CREATE TABLE repaired (id INT);
INSERT INTO repaired VALUES (1);
INSERT INTO repaired VALUES (2);

CREATE TABLE purged (id INT) LOCATION '$WAREHOUSE/yours/purged'
  TBLPROPERTIES ('transactional' = 'true', 'external.table.purge' = 'true');
INSERT INTO purged VALUES (1);

CREATE TABLE published (id INT, zone STRING) USING delta PARTITIONED BY (zone)
  LOCATION '$WAREHOUSE/yours/published' TBLPROPERTIES ('no_auto_compaction' = 'true');
CREATE TABLE sparks USING delta LOCATION '$WAREHOUSE/yours/sparks';

CREATE TABLE streamed (id INT);
INSERT INTO streamed VALUES (1);
