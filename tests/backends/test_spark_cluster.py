import os


def test_tasks_run_outside_the_driver_and_can_import_plainfeat(spark):
    def where_it_runs(_):
        import plainfeat

        return os.getpid(), plainfeat.__name__

    ran = spark.sparkContext.parallelize(range(4), 4).map(where_it_runs).collect()
    assert {name for _, name in ran} == {"plainfeat"}
    assert os.getpid() not in {process for process, _ in ran}
