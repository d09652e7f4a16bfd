from datetime import datetime

import pyarrow as pa
import pytest

from dupwatch.lookup.exporting import write_rows
from dupwatch.worker.config.options import ReadOptions
from dupwatch.worker.readers.items import read_items

pytestmark = pytest.mark.spark


@pytest.fixture(scope="module")
def spark():
    from pyspark.sql import SparkSession

    settings = {
        "spark.ui.enabled": "false",
        "spark.driver.host": "127.0.0.1",
        "spark.driver.bindAddress": "127.0.0.1",
        "spark.sql.session.timeZone": "Asia/Seoul",
    }
    with SparkSession.builder.master("local[1]").config(map=settings).getOrCreate() as session:
        yield session


def test_reads_the_folder_that_spark_writes(spark, tmp_path, drain):
    spark.sql(
        "SELECT *, timestamp'2024-01-31 17:20:00Z' AS created_at FROM VALUES "
        "(9007199254740993, '비밀번호', '007'), (2, 'b', 'a/b c'), (3, 'c', NULL) AS t(id, text, scope)"
    ).write.partitionBy("scope").parquet(str(folder := tmp_path / "items"))
    assert (folder / "_SUCCESS").exists() and list(folder.rglob("*.crc"))
    items = drain(read_items(str(folder), ReadOptions())).items
    assert {(row["id"], row["title"], row["scope"]) for row in items} == {
        ("9007199254740993", "비밀번호", "007"),
        ("2", "b", "a/b c"),
        ("3", "c", ""),
    }
    assert {row["created_at"] for row in items} == {datetime(2024, 1, 31, 17, 20)}


@pytest.mark.parametrize("kind", ["csv", "json"])
def test_reads_the_text_that_spark_writes(kind, spark, tmp_path, drain):
    texts = {"1": 'Say "hi", then go', "2": "C:\\dir", "3": "a, C:\\dir\\", "4": '27"', "5": 'two\n"lines"'}
    rows = spark.createDataFrame(list(texts.items()), "id string, text string")
    rows.write.format(kind).option("header", True).save(str(folder := tmp_path / "items"))
    assert drain(read_items(str(folder), ReadOptions())).texts == texts


def test_spark_reads_the_export(spark, tmp_path):
    stamps = pa.array([datetime(2024, 1, 31, 17, 20), None], pa.timestamp("ns"))
    rows = pa.table({"item_id": ["007", "=한"], "probability": [0.5, None], "first_flagged_at": stamps})
    write_rows(path := tmp_path / "flags.parquet", rows.schema, rows.to_batches())
    found = spark.read.parquet(str(path)).selectExpr("item_id", "probability", "unix_seconds(first_flagged_at)")
    assert list(map(tuple, found.collect())) == [("007", 0.5, 1706721600), ("=한", None, None)]
