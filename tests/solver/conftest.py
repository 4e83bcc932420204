import pytest
import torch

NO_GPU = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=NO_GPU)], autouse=True)
def device(request):
    """Every solver test runs on each device, with all tensors made there."""
    torch.manual_seed(0)
    with torch.device(request.param):
        yield request.param
