import torch

from hpfilter_train.training import Muon


def test_a_matrix_moves_about_as_far_in_every_direction_of_its_gradient():
    torch.manual_seed(0)
    left, right = (torch.linalg.qr(torch.randn(size, 16))[0] for size in (16, 48))
    weight = torch.nn.Parameter(torch.zeros(16, 16, 1, 3))
    weight.grad = (left * torch.logspace(0, -2, 16) @ right.T).view_as(weight)
    Muon([weight], lr=1).step()
    moves = -(left.T @ weight.detach().flatten(1) @ right).diag()
    assert 0 < moves.max() < 2 * moves.min()


def test_vectors_and_narrow_matrices_move_as_under_adamw():
    results = []
    for optimizer_class in (Muon, torch.optim.AdamW):
        torch.manual_seed(0)
        layer = torch.nn.Linear(32, 2)
        optimizer = optimizer_class(layer.parameters(), lr=0.01, weight_decay=0.1)
        for _ in range(5):
            optimizer.zero_grad()
            layer(torch.randn(8, 32)).square().mean().backward()
            optimizer.step()
        results.append(layer.state_dict())
    torch.testing.assert_close(*results)
