CREATE DATABASE IF NOT EXISTS d COMMENT 'c' LOCATION 'd' WITH DBPROPERTIES ('k' = "v"); USE default
CREATE OR REPLACE TABLE d.t (a INT NOT NULL COMMENT 'c', b DECIMAL(9,2), c MAP<STRING,ARRAY<STRUCT<x:CHAR(3)>>>) USING orc
CREATE EXTERNAL TABLE t (a BIGINT) PARTITIONED BY (p DATE) CLUSTERED BY (a) INTO 4 BUCKETS STORED AS PARQUET LOCATION 't'
CREATE TABLE t USING csv OPTIONS (sep '|') TBLPROPERTIES ('a' = 'b') AS SELECT 1 AS a; CREATE TABLE u LIKE t
CREATE VIEW IF NOT EXISTS v (a COMMENT 'c') AS SELECT 1; DROP VIEW IF EXISTS v; DROP DATABASE d CASCADE
ALTER TABLE t ADD COLUMNS (z TIMESTAMP WITH LOCAL TIME ZONE); ALTER TABLE t CHANGE COLUMN a b VARCHAR(9)
ALTER TABLE t RENAME COLUMN a TO `b c`; ALTER TABLE t ALTER COLUMN a DROP NOT NULL; ALTER TABLE t UNSET TBLPROPERTIES ('k')
ALTER TABLE t DROP IF EXISTS PARTITION (p = 1), PARTITION (p = 'x'); ALTER TABLE t PARTITION (p = 2) COMPACT 'major' AND WAIT
DROP TABLE t PURGE; UNDROP TABLE t; TRUNCATE TABLE t PARTITION (p); OPTIMIZE t; VACUUM t RETAIN 1.5 HOURS DRY RUN
INSERT OVERWRITE TABLE t PARTITION (p = 1, q) (a, b) VALUES (1, 'x'); INSERT INTO t BY NAME SELECT 1 AS a
UPDATE t x SET a = a + 1, b = NULL WHERE a IN (SELECT 1); DELETE FROM spark_catalog.d.t WHERE a <=> 1
MERGE INTO t USING (SELECT 1 a) s ON t.a = s.a WHEN MATCHED AND s.a > 0 THEN UPDATE SET * WHEN NOT MATCHED THEN INSERT (a) VALUES (1) WHEN NOT MATCHED BY SOURCE THEN DELETE
BEGIN ISOLATION LEVEL SERIALIZABLE; SHOW LOCKS; COMMIT; START TRANSACTION; ROLLBACK; ABORT TRANSACTIONS 1 2
SHOW TABLES IN default LIKE 'a*|b'; SHOW DATABASES; SHOW CREATE TABLE t; SHOW TBLPROPERTIES t ('k'); SHOW COMPACTIONS
DESCRIBE EXTENDED t; DESCRIBE DATABASE default; DESCRIBE SELECT 1 AS a; MSCK REPAIR TABLE t; SET hive.support.concurrency=true
-- a comment; SELECT 1
SELECT /*+ hint */ 'it''s \u00e9\001\n', r'\d', X'00FF', 1e3, 1.50, ?, $1, :name /* a /* b; */ */
SELECT 7 / 2, 7 DIV 2, -7 % 3, 1.5 * 2.25, '1' + 1, 9223372036854775807 - 1, pmod(-1, 3), 1 || 'a'
SELECT round(1.255, 2), bround(25, -1), floor(1.5), format_number(1234.5, 2), conv('ff', 16, -2), shiftleft(1, 63)
SELECT CAST('1.5' AS DECIMAL(3,1)), TRY_CAST('x' AS INT), CAST(1e9 AS TIMESTAMP), CAST(0.1e0 AS DECIMAL(38,20))
SELECT date_format(TIMESTAMP '2031-03-04 05:06:07.25', 'yyyy-MM-dd''T''HH:mm:ss.SSS EEE XXX'), from_unixtime(0, 'D Q')
SELECT to_timestamp('04 Mar 31 5 PM +0200', 'dd MMM yy h a Z'), unix_timestamp('2031', 'yyyy'), from_utc_timestamp('2031-03-04', 'Asia/Tokyo')
SELECT add_months('2031-01-31', 1), date_add(DATE '9999-12-30', 1), next_day('2031-03-04', 'mon'), months_between('2031-03-04', '0001-01-01')
SELECT trunc('2031-03-04', 'MM'), make_date(2031, 3, 4) + INTERVAL 1 DAY, extract(week FROM DATE '2031-03-04'), timestamp_millis(1)
SELECT substr('Łódź', -3, 2), locate('a', 'banana', 3), substring_index('a.b', '.', -1), printf('%5d %s', 1, 'x'), elt(1, 'a')
SELECT regexp_replace('ab', '(a)', '$1$1'), regexp_extract('a1', '([0-9])', 1), split('a,b', ',', 2), 'a' RLIKE 'a+', str_to_map('a:1')
SELECT get_json_object('{"a":[1,{"b":2}]}', '$.a[1].b'), to_json(named_struct('a', map('k', array(1))))
SELECT array(1, 2)[0], element_at(array(1), -1), slice(array(1, 2), 1, 1), map('k', 1)['k'], transform(array(1), x -> x + 1)
SELECT a, sum(b), avg(b), percentile(a, 0.5), max_by(a, b) FROM (VALUES (1, 1.5), (1, NULL)) t (a, b) GROUP BY a WITH ROLLUP HAVING count(*) > 0
WITH w AS (SELECT explode(array(1, 2)) AS a) SELECT w.*, rank() OVER (ORDER BY a DESC) FROM w LEFT JOIN w x USING (a) ORDER BY 1 LIMIT 1 OFFSET 1
SELECT CASE WHEN a IN (1, NULL) THEN 'x' END, (SELECT max(b) FROM (VALUES (1)) u (b) WHERE b = a) FROM (VALUES (1)) t (a) WHERE NOT EXISTS (SELECT 1 WHERE false)
EXPLAIN SELECT DISTINCT table_name FROM information_schema.tables UNION ALL SELECT 'a'
SELECT lpad('a', 3, 'b'), value FROM generate_series(1, 3)
SELECT * FROM t FOR SYSTEM_VERSION AS OF '1' a, t TIMESTAMP AS OF now() b, table_changes('t', 1, 2)
RESTORE TABLE t TO VERSION AS OF 1; DESCRIBE HISTORY t LIMIT 1
