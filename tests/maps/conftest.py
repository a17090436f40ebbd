from tests.interventions.conftest import tiny_folder as tiny_folder
